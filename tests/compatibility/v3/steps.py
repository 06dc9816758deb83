def corner(image, side):
    return image[:side, :side]
