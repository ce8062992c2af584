airy_python_test(tutorials cpu)
