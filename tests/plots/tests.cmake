airy_python_test(plots cpu)
