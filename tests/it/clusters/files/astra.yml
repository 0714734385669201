# Three servers of four NPUs.
topology: [ FullyConnected, Switch ]
npus_count: [ 4, 3 ]
bandwidth: [ 64.0, 8 ]  # GB/s
latency: [ 250.0, 1500.0 ]  # ns
