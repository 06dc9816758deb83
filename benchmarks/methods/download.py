"""List `s3://data/val` and read every object, 32 at a time, with one library."""

import sys
from concurrent.futures import ThreadPoolExecutor

if sys.argv[1] == "s3fs":
    import s3fs

    system = s3fs.S3FileSystem()
    sizes = map(len, system.cat(system.find("data/val"), batch_size=32).values())
else:
    from obstore.store import S3Store

    store = S3Store("data", client_options={"allow_http": True})
    names = [meta["path"] for page in store.list("val") for meta in page]
    sizes = ThreadPoolExecutor(32).map(lambda name: len(store.get(name).bytes()), names)
print(sum(sizes))
