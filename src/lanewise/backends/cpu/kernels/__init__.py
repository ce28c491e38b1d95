"""The kernels. Each is a Python function that writes the code for one work item."""
