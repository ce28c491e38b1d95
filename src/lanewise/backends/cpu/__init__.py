"""The CPU backend: `creators` choose, `kernels` describe loop nests, `codegen` makes them machine code."""
