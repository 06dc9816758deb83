def samples(path, split):
    return [{"image": f"{n}.png", "label": n, "camera": "left"} for n in range(3)]


def size(height, width):
    return 4, 6


def mark(image, sample):
    return image | sample["label"]


def name(fields):
    return f"{fields['camera']}-{fields['number']}"


def write(rows, folder):
    (folder / "count.txt").write_text(f"{len(rows)}\n")
