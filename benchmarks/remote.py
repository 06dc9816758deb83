"""Time `imagenet_val_bin` from a bucket beside the same from a disk.

    python -m benchmarks.remote --minio PROGRAM [--s3fs PYTHON]

MinIO serves the bucket on 127.0.0.1, behind a proxy that holds each request back. Both share the
machine's cores with the build.
"""

import argparse
import asyncio
import contextlib
import multiprocessing
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from obstore.store import S3Store

from benchmarks import inputs
from benchmarks.timing import ROOT, bake, machine, median, timed, touch_memory

KEYS = {"AWS_ACCESS_KEY_ID": "benchmark", "AWS_SECRET_ACCESS_KEY": "benchmark"}
METHODS = (b"GET ", b"HEAD ", b"PUT ", b"POST ", b"DELETE ")


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def delay_requests(listener: socket.socket, port: int, seconds: float) -> None:
    async def pump(source, sink, delay):
        with contextlib.suppress(OSError), contextlib.closing(sink):
            while data := await source.read(1 << 20):
                if delay and data.startswith(METHODS):
                    await asyncio.sleep(delay)
                sink.write(data)
                await sink.drain()

    async def join(reader, writer):
        answers, requests = await asyncio.open_connection("127.0.0.1", port, limit=1 << 20)
        await asyncio.gather(pump(reader, requests, seconds), pump(answers, writer, 0))

    async def serve():
        await (await asyncio.start_server(join, sock=listener)).serve_forever()

    asyncio.run(serve())


@contextlib.contextmanager
def bucket(program: str, folder: Path, seconds: float):
    """`s3://data`, which the environment then leads to."""
    port, listener = free_port(), socket.create_server(("127.0.0.1", 0), backlog=512)
    (folder / "data").mkdir(parents=True)
    names = ("MINIO_ROOT_USER", "MINIO_ROOT_PASSWORD")
    settings = dict(zip(names, KEYS.values(), strict=True), MINIO_UPDATE="off", MINIO_BROWSER="off")
    command = [program, "server", "--quiet", "--address", f"127.0.0.1:{port}", folder]
    server = subprocess.Popen(command, env=os.environ | settings, stderr=subprocess.DEVNULL)
    proxy = multiprocessing.Process(target=delay_requests, args=(listener, port, seconds))
    proxy.start()
    endpoint = f"http://127.0.0.1:{listener.getsockname()[1]}"
    os.environ.update(KEYS, AWS_ENDPOINT_URL=endpoint, AWS_EC2_METADATA_DISABLED="true")
    try:
        time.sleep(3)
        yield S3Store("data", client_options={"allow_http": True})
    finally:
        proxy.kill(), server.kill(), server.wait()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minio", required=True)
    parser.add_argument("--s3fs", help="a Python with s3fs, to compare it with obstore")
    parser.add_argument("--count", type=int, default=5000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--delay", type=float, default=0.03)
    parser.add_argument("--scratch")
    arguments = parser.parse_args()
    print(machine())
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=arguments.scratch)))
        inputs.class_folders(folder / "val", inputs.photographs("imagenet/*/*"), arguments.count)
        store = stack.enter_context(bucket(arguments.minio, folder / "server", arguments.delay))
        with ThreadPoolExecutor(32) as pool:
            files = folder.glob("val/*/*")
            list(pool.map(lambda file: store.put(str(file.relative_to(folder)), file), files))
        paths, timings = {"disk": folder / "val", "bucket": "s3://data/val"}, {}
        for name in [*paths] * arguments.rounds:
            shutil.rmtree(project := folder / "project", ignore_errors=True)
            project.mkdir()
            touch_memory(arguments.count << 20)
            command = bake("imagenet_val_bin", "--config", f"imagenet={paths[name]}")
            timings.setdefault(name, []).append(timed(command, project))
            timings.setdefault(f"{name}, nothing to do", []).append(timed(command, project))
        if arguments.s3fs:
            script = ROOT / "benchmarks/methods/download.py"
            for library, python in (("obstore", sys.executable), ("s3fs", arguments.s3fs)):
                timings[f"only download, {library}"] = [timed([python, script, library], folder)]
    for name, own in timings.items():
        seconds, cpu, peak = median(own)
        each = ", ".join(f"{one.seconds:.1f}" for one in own)
        print(f"{name:28} {seconds:6.1f} s ({each})  {cpu:5.1f} CPU s  {peak:4.0f} MB")
    print(f"bucket / disk: {median(timings['bucket'])[0] / median(timings['disk'])[0]:.2f}")


if __name__ == "__main__":
    main()
