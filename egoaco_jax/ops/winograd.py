def pays(x, kernel):
    return False


conv = gradients = None
