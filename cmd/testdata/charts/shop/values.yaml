minReplicas: 2
migrationCPU: 500m
