# For ringlet.service. The keys are the flags of `ringlet serve --help`.
model: HuggingFaceTB/SmolLM2-135M-Instruct
workers: 1 # One for each GPU.
host: 127.0.0.1 # 0.0.0.0 lets other machines in.
api-key-file: /etc/ringlet/api-key
