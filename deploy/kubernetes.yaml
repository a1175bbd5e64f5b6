# Three nodes, for Kubernetes 1.28 or later. Clients in the namespace use kasen:9092 and http://kasen:8080.
# Nothing here asks for a login.

# Gives each pod its name.
apiVersion: v1
kind: Service
metadata:
  name: kasen-nodes
spec:
  clusterIP: None
  # Nodes must find each other in order to become ready.
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: kasen
  ports:
    - { name: kafka, port: 9092 }
    - { name: controller, port: 9093 }
---
apiVersion: v1
kind: Service
metadata:
  name: kasen
spec:
  # A login to the console holds on one node.
  sessionAffinity: ClientIP
  selector:
    app.kubernetes.io/name: kasen
  ports:
    - { name: kafka, port: 9092 }
    - { name: http, port: 8080 }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: kasen
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: kasen
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: kasen
spec:
  serviceName: kasen-nodes
  replicas: 3
  # No node is ready before the others have started.
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      app.kubernetes.io/name: kasen
  template:
    metadata:
      labels:
        app.kubernetes.io/name: kasen
    spec:
      terminationGracePeriodSeconds: 30
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        # Or every start would wait for a walk over all the segments.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/name: kasen
      containers:
        - name: kasen
          # Replace it with the name under which you pushed the image.
          image: kasen
          imagePullPolicy: IfNotPresent
          env:
            - name: POD
              valueFrom: { fieldRef: { fieldPath: metadata.name } }
            - name: NAMESPACE
              valueFrom: { fieldRef: { fieldPath: metadata.namespace } }
            - name: DOMAIN
              value: kasen-nodes.$(NAMESPACE).svc
            - name: KAFKA_NODE_ID
              valueFrom: { fieldRef: { fieldPath: "metadata.labels['apps.kubernetes.io/pod-index']" } }
            - name: KAFKA_PROCESS_ROLES
              value: broker,controller
            - name: KAFKA_LISTENERS
              value: PLAINTEXT://:9092,CONTROLLER://:9093
            - name: KAFKA_ADVERTISED_LISTENERS
              value: PLAINTEXT://$(POD).$(DOMAIN):9092
            - name: KAFKA_CONTROLLER_LISTENER_NAMES
              value: CONTROLLER
            - name: KAFKA_CONTROLLER_QUORUM_VOTERS
              value: 0@kasen-0.$(DOMAIN):9093,1@kasen-1.$(DOMAIN):9093,2@kasen-2.$(DOMAIN):9093
            - name: KAFKA_DEFAULT_REPLICATION_FACTOR
              value: "3"
            - name: KAFKA_MIN_INSYNC_REPLICAS
              value: "2"
            - name: KAFKA_HTTP_ALLOWED_HOSTS
              value: kasen,kasen.$(NAMESPACE),kasen.$(NAMESPACE).svc,kasen.$(NAMESPACE).svc.cluster.local
          ports:
            - { name: kafka, containerPort: 9092 }
            - { name: controller, containerPort: 9093 }
            - { name: http, containerPort: 8080 }
          # /live answers during a long recovery too, so there is no need for a startup probe.
          livenessProbe:
            httpGet: { path: /live, port: http }
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /ready, port: http }
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: { cpu: 500m, memory: 1Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: data, mountPath: /var/lib/kafka/data }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: tmp, emptyDir: {} }
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 50Gi }
