# Goes after compose.yaml, and needs the NVIDIA Container Toolkit. Set WORKERS to the number of GPUs.
services:
  ringlet:
    image: ringlet:cuda
    build:
      args:
        BUILD_IMAGE: nvidia/cuda:13.0.0-devel-ubuntu24.04
        RUN_IMAGE: nvidia/cuda:13.0.0-runtime-ubuntu24.04
    shm_size: 2gb # For NCCL.
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: all, capabilities: [gpu]}]
