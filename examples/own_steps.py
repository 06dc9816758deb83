import cv2


def equalise(image, clip):
    """Even out the contrast of a grey image of (height, width, 1)."""
    return cv2.createCLAHE(clipLimit=clip).apply(image[..., 0])
