name: restricted
description: What each step's pod gets, to meet the Pod Security level `restricted`
kubernetes:
  securityContext:
    runAsNonRoot: true
    runAsUser: 1000
    seccompProfile: {type: RuntimeDefault}
  containers:
    - name: main
      securityContext:
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
