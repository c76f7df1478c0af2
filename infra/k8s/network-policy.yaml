# Nothing else gets in, so the model's ports stay closed even if it listens on every address.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: ringfence
spec:
  podSelector:
    matchLabels: { app.kubernetes.io/name: ringfence }
  policyTypes: [Ingress]
  ingress:
    # Whoever reaches this port can name any account, so it must be the gateway alone.
    - from: [{ namespaceSelector: { matchLabels: { kubernetes.io/metadata.name: gateway } } }]
      ports: [{ port: 8000 }]
    - from: [{ namespaceSelector: { matchLabels: { kubernetes.io/metadata.name: monitoring } } }]
      ports: [{ port: 8001 }]
