# Class folders to one file for each image, with the labels that a scorer needs.
datasets:
  shapes: {kind: folder, path: data/shapes}
targets:
  classification:
    dataset: shapes
    recipe: torchvision-v1
    format: bin
    naming: "input_{index:05d}"
    lists: [{file: labels.txt, line: "{file} {label}"}]
