# For ringlet-coordinator.service. The keys are the flags of `ringlet coordinator --help`.
model: HuggingFaceTB/SmolLM2-135M-Instruct
workers: 3
host: 127.0.0.1 # 0.0.0.0 lets other machines in.
api-key-file: /etc/ringlet/api-key
cluster-token-file: /etc/ringlet/cluster-token
