# torchrun in two pods, with breakpoints on. The image needs torch, raydbg and your train.py: put its name below.
#
#   kubectl apply -f job.yaml
#   raydbg connect --pods job-name=train
#
# raydbg needs only the variable. The Service is for torchrun, and the volume keeps snapshots once the pods have gone.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: snapshots
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 10Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: train
spec:
  clusterIP: None
  selector: {job-name: train}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  backoffLimit: 0
  template:
    spec:
      subdomain: train
      restartPolicy: Never
      securityContext: {fsGroup: 1000, fsGroupChangePolicy: OnRootMismatch}
      containers:
        - name: train
          image: train
          command:
            - torchrun
            - --nnodes=2
            - --nproc-per-node=1
            - --node-rank=$(NODE_RANK)
            - --master-addr=train-0.train
            - train.py
          env:
            - name: PYTHONBREAKPOINT
              value: raydbg.set_trace
            - name: RAYDBG_SNAPSHOTS
              value: /snapshots
            - name: NODE_RANK
              valueFrom:
                fieldRef: {fieldPath: "metadata.annotations['batch.kubernetes.io/job-completion-index']"}
          volumeMounts:
            - {name: snapshots, mountPath: /snapshots}
      volumes:
        - name: snapshots
          persistentVolumeClaim: {claimName: snapshots}
