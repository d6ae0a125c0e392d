# Two routers that use your own PostgreSQL database, for Kubernetes 1.30 or later. Push the image
# to your registry and set its name below, then run:
#
#   kubectl create secret generic decision-router \
#     --from-literal=ROUTER_ADMIN_KEY=... --from-literal=ROUTER_API_KEY=... \
#     --from-literal=ROUTER_STORE=postgres://user:password@host/database
#   kubectl apply -f config/kubernetes.yaml
#
# These keys are environment variables, so changing one takes a restart. To rotate keys without
# one, mount a config file from a Secret: see "Reloading" in docs/configuration.md.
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
      containers:
        - name: router
          image: registry.example.com/decision-router:0.1.0
          envFrom:
            - secretRef:
                name: decision-router
          env:
            - name: ROUTER_LOG_FORMAT
              value: json
          ports:
            - name: http
              containerPort: 8080
          # The port opens only after the agents are loaded and any new examples are encoded.
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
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
