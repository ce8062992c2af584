airy_python_test(launchers cpu)
