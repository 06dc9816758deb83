# Lines of text for PaddleOCR's recogniser, with their texts. A long line gives a wider tensor.
datasets:
  words: {kind: ocr, path: data/words}
targets:
  ocr:
    dataset: words
    recipe: paddleocr-rec
    format: npy
    naming: stem
    batch_axis: true
    lists: [{file: texts.txt, line: "{file}\t{text}"}]
