# For ringlet-worker@.service. The keys are the flags of `ringlet worker --help`.
join: 127.0.0.1:50051 # The coordinator, on the management network.
cluster-token-file: /etc/ringlet/cluster-token # A copy of the coordinator's.
