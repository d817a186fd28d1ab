apiVersion: v1
kind: Namespace
metadata:
  name: vestibule-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: sample-apiserver
  namespace: vestibule-system
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      app.kubernetes.io/name: sample-apiserver
  template:
    metadata:
      labels:
        app.kubernetes.io/name: sample-apiserver
    spec:
      serviceAccountName: sample-apiserver
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
      - maxSkew: 1
        topologyKey: kubernetes.io/hostname
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels:
            app.kubernetes.io/name: sample-apiserver
      containers:
      - name: server
        image: sample-apiserver:dev
        args:
        - --secure-port=8443
        - --tls-cert-file=/etc/vestibule/tls/tls.crt
        - --tls-private-key-file=/etc/vestibule/tls/tls.key
        - --etcd-servers=$(ETCD_SERVERS)
        - --etcd-cafile=/etc/vestibule/etcd/ca.crt
        - --etcd-certfile=/etc/vestibule/etcd/tls.crt
        - --etcd-keyfile=/etc/vestibule/etcd/tls.key
        - --enable-admission-plugins=ResourceQuota
        # Serve until the pod has left the Service's endpoints.
        - --shutdown-delay-duration=5s
        env:
        - name: ETCD_SERVERS
          valueFrom:
            secretKeyRef: {name: sample-apiserver-etcd, key: servers}
        ports:
        - {name: https, containerPort: 8443}
        startupProbe:
          httpGet: {scheme: HTTPS, port: https, path: /livez}
          periodSeconds: 2
          failureThreshold: 300
        # A restart does not bring etcd back.
        livenessProbe:
          httpGet: {scheme: HTTPS, port: https, path: "/livez?exclude=etcd"}
          timeoutSeconds: 5
          failureThreshold: 6
        readinessProbe:
          httpGet: {scheme: HTTPS, port: https, path: /readyz}
          periodSeconds: 5
          timeoutSeconds: 5
        resources:
          requests: {cpu: 200m, memory: 256Mi}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities:
            drop: [ALL]
        volumeMounts:
        - {name: tls, mountPath: /etc/vestibule/tls, readOnly: true}
        - {name: etcd, mountPath: /etc/vestibule/etcd, readOnly: true}
      volumes:
      - name: tls
        secret: {secretName: sample-apiserver-tls}
      - name: etcd
        secret: {secretName: sample-apiserver-etcd}
---
apiVersion: v1
kind: Service
metadata:
  name: sample-apiserver
  namespace: vestibule-system
spec:
  selector:
    app.kubernetes.io/name: sample-apiserver
  ports:
  - {name: https, port: 443, targetPort: https}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: sample-apiserver
  namespace: vestibule-system
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: sample-apiserver
