# The stories of TestGarbageCollection. Both servers must do just what each says.
#
# An object is a ConfigMap unless it has a kind. It may be missing (never created), or elsewhere (in a second namespace).
# It names its owners in "owners" or, with blockOwnerDeletion, in "blocks".
# A step deletes objects, or releases one from its finalizers. Then "left" is all that remains.
background:
  objects: {a: {kind: Widget}, b: {blocks: [a]}, c: {kind: Widget, owners: [b]}, other: {}}
  steps:
  - {left: {a: "", b: of a, c: of b, other: ""}}
  - {delete: {a: Background}, left: {other: ""}}
finalized-owner:
  objects: {a: {finalizers: [example.com/keep]}, b: {owners: [a]}}
  steps:
  - {delete: {a: Background}, left: {a: deleting example.com/keep, b: of a}}
  - {release: a, left: {}}
foreground:
  objects: {a: {}, b: {kind: Widget, blocks: [a]}, c: {blocks: [b], finalizers: [example.com/keep]}, d: {blocks: [a]}}
  steps:
  - delete: {a: Foreground}
    left: {a: deleting foregroundDeletion, b: deleting foregroundDeletion of a, c: deleting example.com/keep of b}
  - {release: c, left: {}}
not-blocking:
  objects: {a: {}, b: {owners: [a], finalizers: [example.com/keep]}}
  steps:
  - {delete: {a: Foreground}, left: {b: deleting example.com/keep of a}}
orphan:
  objects: {a: {kind: Widget}, b: {blocks: [a]}, c: {owners: [b]}, d: {}, e: {kind: Widget, owners: [a, d]}}
  steps:
  - {delete: {a: Orphan}, left: {b: "", c: of b, d: "", e: of d}}
own-policy:
  objects: {a: {}, b: {owners: [a], finalizers: [orphan]}, c: {owners: [b]}}
  steps:
  - {delete: {a: Background}, left: {c: ""}}
several-owners:
  objects: {a: {}, b: {kind: Widget}, c: {}, gone: {missing: true}, d: {owners: [gone, a], blocks: [b, c]}}
  steps:
  - {left: {a: "", b: "", c: "", d: of a of b of c}}
  - {delete: {a: Background}, left: {b: "", c: "", d: of b of c}}
  - {delete: {b: Foreground}, left: {c: "", d: of c}}
  - {delete: {c: Background}, left: {}}
cycle:
  objects: {a: {blocks: [c]}, b: {blocks: [a]}, c: {blocks: [b]}}
  steps:
  - {left: {a: of c, b: of a, c: of b}}
  - {delete: {a: Background}, left: {}}
cycle-in-the-foreground:
  objects: {a: {blocks: [c]}, b: {kind: Widget, blocks: [a]}, c: {blocks: [b]}}
  steps:
  - {delete: {a: Foreground}, left: {}}
across-namespaces:
  objects: {a: {}, b: {elsewhere: true, owners: [a]}}
  steps:
  - {left: {a: ""}}
cluster-scoped-owner:
  objects: {a: {kind: ClusterRole}, b: {blocks: [a]}, c: {elsewhere: true, blocks: [a]}, d: {kind: ClusterRole, blocks: [a]}}
  steps:
  - {left: {a: "", b: of a, c: of a, d: of a}}
  - {delete: {a: Foreground}, left: {}}
cluster-scoped-dependent:
  objects: {gone: {missing: true}, b: {kind: ClusterRole, owners: [gone]}}
  steps:
  - {left: {b: of gone}}
namespace-as-owner:
  objects: {a: {kind: Namespace}, b: {kind: ClusterRole, owners: [a]}, c: {kind: Namespace}, d: {kind: Namespace, owners: [c]}}
  steps:
  - {delete: {a: Orphan, c: Background}, left: {b: ""}}
unserved-owner:
  objects: {a: {kind: Unserved, missing: true}, b: {owners: [a]}}
  steps:
  - {left: {b: of a}}
