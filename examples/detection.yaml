# YOLO's letterbox, with each source's size and the way back to it.
datasets:
  scenes: {kind: coco, path: data/coco, annotations: data/coco.json, samples: annotated}
targets:
  detection:
    dataset: scenes
    recipe: yolo-predict
    format: bin
    naming: "{id:012d}"
    lists:
      - source_info
      - {file: letterbox.txt, line: "{file} {scale_factor:.6f} {pad_left} {pad_top}"}
