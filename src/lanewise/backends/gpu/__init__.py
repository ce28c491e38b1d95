"""One set of WGSL kernels, which wgpu runs on Metal, OpenGL and Vulkan."""
