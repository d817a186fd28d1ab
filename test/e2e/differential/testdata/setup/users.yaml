# The rules of each user that a case can be sent as.
author:
- &policies {verbs: ["*"], apiGroups: [admissionregistration.k8s.io], resources: ["*"]}
author-who-reads-one:
- *policies
- {verbs: [get], apiGroups: [""], resources: [configmaps], resourceNames: [one]}
author-who-reads-all:
- *policies
- {verbs: [get], apiGroups: [""], resources: [configmaps]}
- {verbs: [get], apiGroups: [vestibule.dev], resources: [podpresets]}
author-who-lists:
- *policies
- {verbs: [list], apiGroups: [""], resources: [configmaps]}
granter:
- {verbs: [create, update, patch], apiGroups: [rbac.authorization.k8s.io], resources: ["*"]}
- {verbs: [get], apiGroups: [""], resources: [configmaps]}
