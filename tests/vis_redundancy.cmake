airy_python_test(vis_redundancy cpu)
