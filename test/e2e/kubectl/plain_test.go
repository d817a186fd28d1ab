//go:build e2e

package kubectl

import (
	"cmp"
	"strings"
)

// A plainVerb is a command of kubectl's own that changes "web". It gets a manifest with the image web:2.
type plainVerb struct {
	line string
	// create made the object, if a client-side apply did not.
	create string
	// result is in the object once the change has taken effect, if the image web:2 is not.
	result string
}

var plainVerbs = map[string]plainVerb{
	"apply":       {line: "apply -f -"},
	"force":       {line: "apply --force -f -"},
	"server-side": {line: "apply --server-side -f -", create: "apply --server-side -f -"},
	"replace":     {line: "replace -f -"},
	"edit":        {line: "edit workload/web"},
	"patch":       {line: `patch workload/web -p {"spec":{"template":{"spec":{"containers":[{"name":"web","image":"web:2"}]}}}}`},
	"scale":       {line: "scale workload/web --replicas=3", result: "^  replicas: 3$"},
}

// test sends one change again and again, as a loop would: while it waits, once it is refused, and once it has passed.
func (v plainVerb) test(s shell) {
	const identity = "get workload/web -o=jsonpath={.metadata.uid}/{.metadata.generation}"
	const stored = "get workload/web -o=jsonpath={.metadata.resourceVersion}"
	send := func(code int, patterns ...string) {
		s.t.Helper()
		s.start(version("web:2"), v.line+asAlice).exits(code, patterns...)
	}
	applies := strings.HasPrefix(v.line, "apply")
	diff := func(code int, patterns ...string) {
		s.t.Helper()
		if applies {
			s.start(version("web:2"), strings.NewReplacer("apply", "diff", " --force", "").Replace(v.line)+asAlice).exits(code, patterns...)
		}
	}
	goLive(s, cmp.Or(v.create, "apply -f -")+asAlice)
	uid, _, _ := strings.Cut(s.want(0, identity, "/1$"), "/")

	send(1, isStaged)
	first := s.want(0, stored)
	send(1, isStaged)
	diff(1, `^\+ +- image: web:2$`, "would wait for check")
	s.want(0, stored, "^"+first+"$") // The review is the same, and nothing was written.

	s.want(0, rejectWeb)
	send(1, isRejected)
	diff(1, `^\+ +- image: web:2$`)
	s.want(0, identity, "^"+uid+"/1$")

	s.want(0, withdrawWeb)
	send(1, isStaged)
	pass(s)
	send(0)
	committed := s.want(0, stored)
	if applies {
		send(0)
		send(0)
	}
	diff(0, `\A\z`)
	s.want(0, "get workload/web -o yaml", cmp.Or(v.result, "image: web:2$"), "^  generation: 2$", "^  uid: "+uid, `^  resourceVersion: "`+committed+`"`)
}
