# Two nodes on a Postgres that you provide. Build the image from deploy/Dockerfile and push it to your
# own registry, and make the secret first:
#
#   kubectl create secret generic mcpool \
#     --from-literal=MCPOOL_STORE='postgres://mcpool:PASSWORD@db.example.com/mcpool?sslmode=verify-full' \
#     --from-literal=MCPOOL_SECRET_KEY="$(openssl rand -hex 32)" \
#     --from-literal=MCPOOL_ADMIN_TOKEN="$(openssl rand -hex 32)"
apiVersion: v1
kind: ConfigMap
metadata:
  name: mcpool
data:
  config.yaml: |
    auth:
      public_url: https://mcp.example.com
    audit:
      sinks: [stdout]
    mcp_servers: {}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: mcpool
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {app: mcpool}
  template:
    metadata:
      labels: {app: mcpool}
    spec:
      # The wait before the stop, and twice `limits.drain`.
      terminationGracePeriodSeconds: 70
      automountServiceAccountToken: false
      # Kubernetes would otherwise put MCPOOL_PORT and the like in the environment.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: mcpool
          image: mcpool:0.1.0
          command: [mcpool, serve, --listen, "0.0.0.0:7411", --config, /etc/mcpool/config.yaml]
          ports:
            - {name: http, containerPort: 7411}
          envFrom:
            - secretRef: {name: mcpool}
          env:
            - name: POD_IP
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
            - {name: MCPOOL_ADVERTISE, value: "http://$(POD_IP):7411"}
            - {name: MCPOOL_HOME, value: /var/lib/mcpool/home}
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
          lifecycle:
            # The service sends requests to a pod for a moment after it has begun to stop.
            preStop:
              sleep: {seconds: 5}
          resources:
            requests: {cpu: 100m, memory: 64Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/mcpool, readOnly: true}
            - {name: state, mountPath: /var/lib/mcpool}
            - {name: temporary, mountPath: /tmp}
      volumes:
        - {name: config, configMap: {name: mcpool}}
        - {name: state, emptyDir: {}}
        - {name: temporary, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata:
  name: mcpool
spec:
  selector: {app: mcpool}
  ports:
    - {name: http, port: 7411, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: mcpool
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: mcpool}
