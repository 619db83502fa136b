# A KubeRay cluster with breakpoints on. The first pause starts the broker in the head pod.
# Build the image from deploy/docker/Dockerfile, push it, and put its name in both places below.
# Workers send their snapshots to the head, whose volume keeps them once the cluster has gone.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: ray-snapshots
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 10Gi}
---
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: debug
spec:
  headGroupSpec:
    rayStartParams: {}
    template:
      spec:
        securityContext: {fsGroup: 1000, fsGroupChangePolicy: OnRootMismatch}
        containers:
          - name: ray-head
            image: raydbg
            imagePullPolicy: IfNotPresent
            env:
              - name: PYTHONBREAKPOINT
                value: raydbg.set_trace
              - name: RAYDBG_SNAPSHOTS
                value: /snapshots
            resources:
              requests: {cpu: "1", memory: 4Gi}
              limits: {cpu: "1", memory: 4Gi}
            volumeMounts:
              - {name: snapshots, mountPath: /snapshots}
        volumes:
          - name: snapshots
            persistentVolumeClaim: {claimName: ray-snapshots}
  workerGroupSpecs:
    - groupName: workers
      replicas: 2
      minReplicas: 2
      maxReplicas: 2
      rayStartParams: {}
      template:
        spec:
          containers:
            - name: ray-worker
              image: raydbg
              imagePullPolicy: IfNotPresent
              env:
                - name: PYTHONBREAKPOINT
                  value: raydbg.set_trace
              resources:
                requests: {cpu: "2", memory: 4Gi}
                limits: {cpu: "2", memory: 4Gi}
