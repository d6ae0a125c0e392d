# Two routers that use your own PostgreSQL database, for Kubernetes 1.30 or later. Push the image
# to your registry and set its name below. In a copy of this file that you keep out of version
# control, fill in the Secret. Then run `kubectl apply -f` on that copy.
#
# A change to the Secret takes `kubectl rollout restart deployment/decision-router`. A change to the
# config file can also be reloaded: once the mounted file has changed, send POST /config/reload to
# each pod's own address.
apiVersion: v1
kind: Secret
metadata:
  name: decision-router
# The router does not start while a key is empty. `openssl rand -hex 24` makes one.
stringData:
  ADMIN_KEY: ""
  APP_KEY: ""
  METRICS_KEY: ""
  DATABASE_URL: "" # postgres://user:password@host/database
  # OPENAI_API_KEY: ""
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: decision-router
data:
  # config/reference.toml lists every setting.
  router.toml: |
    [server]
    log_format = "json"

    [store]
    url = "${DATABASE_URL}"

    [decisions]
    persist = true

    [[keys]]
    name = "admin"
    key = "${ADMIN_KEY}"
    role = "admin"

    [[keys]]
    name = "api"
    key = "${APP_KEY}"

    [[keys]]
    name = "prometheus"
    key = "${METRICS_KEY}"
    role = "metrics"

    #[llm]
    #model = "openai/gpt-6-luna"
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: decision-router
spec:
  replicas: 2
  strategy:
    rollingUpdate:
      maxUnavailable: 0
  selector:
    matchLabels:
      app.kubernetes.io/name: decision-router
  template:
    metadata:
      labels:
        app.kubernetes.io/name: decision-router
    spec:
      # Covers the pause before SIGTERM plus server.shutdown_timeout_ms, with a small margin.
      terminationGracePeriodSeconds: 140
      automountServiceAccountToken: false
      # A Service named "router" would otherwise add ROUTER_* variables.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      volumes:
        - name: config
          configMap:
            name: decision-router
      containers:
        - name: router
          image: registry.example.com/decision-router:0.1.0
          envFrom:
            - secretRef:
                name: decision-router
          env:
            - name: ROUTER_CONFIG
              value: /etc/decision-router/router.toml
          # Without subPath, so that the file follows the ConfigMap.
          volumeMounts:
            - name: config
              mountPath: /etc/decision-router
              readOnly: true
          ports:
            - name: http
              containerPort: 8080
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
          # This fails until the agents are loaded and any new examples and labels are encoded.
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 5
            timeoutSeconds: 5
          lifecycle:
            # SIGTERM closes the port, so the Service must first have stopped sending to it.
            preStop:
              sleep:
                seconds: 5
          resources:
            requests:
              cpu: 500m
              memory: 256Mi
            # The idle size, plus three times limits.max_buffered_bytes (512 MiB).
            limits:
              memory: 2Gi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
---
apiVersion: v1
kind: Service
metadata:
  name: decision-router
spec:
  selector:
    app.kubernetes.io/name: decision-router
  ports:
    - name: http
      port: 80
      targetPort: http
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: decision-router
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: decision-router
