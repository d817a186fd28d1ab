package chaos

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"sync"
	"time"
)

// longestHold is far longer than all of an object's steps and any fault.
const longestHold = 90 * time.Second

// A creator makes one object after another. It uses a name again as soon as that is free, so that a
// late answer, or a slow reaper, finds a different object under it.
type creator struct {
	*world
	server *server
	kind   *kind
}

func (c *creator) run(ctx context.Context, r *rand.Rand) {
	var name string
	for ctx.Err() == nil {
		if name == "" {
			name = fmt.Sprintf("named-%x", r.Uint64())
		}
		if !c.create(ctx, r, name) {
			name = ""
		}
	}
}

func (k *kind) object(name string, conductOf func() string) document {
	object := document{APIVersion: k.apiVersion, Kind: k.name, Spec: k.spec, Metadata: meta{Name: name, Annotations: map[string]string{}}}
	for _, s := range k.steps {
		object.Metadata.Annotations[s.conductKey()] = conductOf()
	}
	return object
}

// create reports whether the name is free afterwards.
func (c *creator) create(ctx context.Context, r *rand.Rand, name string) bool {
	object := c.kind.object(name, func() string { return pickConduct(r) })
	if r.IntN(10) == 0 {
		object.Metadata.Finalizers = []string{"example.com/creator"}
	}
	keep, patient := r.IntN(12) == 0, true
	method, path, contentType := http.MethodPost, c.kind.path()+"?fieldManager=creator", plainJSON
	var meddler sync.WaitGroup
	defer meddler.Wait()
	request, cancel := context.WithCancel(ctx)
	defer cancel()

	style, delay := r.IntN(10), upTo(r, 400*time.Millisecond)
	switch style {
	case 0, 1, 2:
		object.Metadata.Name, object.Metadata.GenerateName = "", "generated-"
	case 3, 4:
		method, path, contentType = http.MethodPatch, c.kind.path()+"/"+name+"?fieldManager=creator", applyPatch
	case 5:
		meddler.Go(func() {
			if pause(request, delay/4) {
				c.remove(ctx, name, c.history.uidOf(c.kind, name))
			}
		})
	}
	generated := object.Metadata.Name == ""
	switch mood := r.IntN(20); {
	case mood == 0 || generated && mood < 8:
		path, patient = fmt.Sprint(path, "&timeout=", (50+delay.Milliseconds()), "ms"), false
	case mood == 8:
		defer time.AfterFunc(delay, cancel).Stop()
	}

	code, answer := c.server.call(request, method, path, contentType, encode(object))
	outcome := causeIn(answer.Details)
	switch {
	case code == http.StatusCreated:
		outcome = created
		c.saw("replies to creates", &answer.Metadata)
		c.answered(reply{answer.Metadata.UID, outcome, patient, time.Now()})
	case outcome != "" && answer.Details.UID != "" && (outcome != uninitialized || code == http.StatusGatewayTimeout):
		c.answered(reply{string(answer.Details.UID), outcome, patient, time.Now()})
	default:
		outcome = fmt.Sprint("otherwise: ", code)
		if code == 0 {
			outcome = "by no reply"
		}
		pause(ctx, 200*time.Millisecond)
	}
	c.count("creates answered " + outcome)

	free := outcome == rejected || outcome == timedOut || outcome == deleted
	if outcome == created && !keep {
		free = c.remove(ctx, answer.Metadata.Name, answer.Metadata.UID)
		if object.Metadata.Finalizers != nil {
			code, _ := c.server.call(ctx, http.MethodPatch, c.kind.path()+"/"+answer.Metadata.Name, mergePatch, []byte(`{"metadata":{"finalizers":null}}`))
			free = free && code == http.StatusOK
		}
	}
	return free || generated
}

// remove deletes just the object with the UID, and reports whether the server said so.
func (c *creator) remove(ctx context.Context, name, uid string) bool {
	if uid == "" {
		return false
	}
	c.willDelete(uid)
	code, _ := c.server.call(ctx, http.MethodDelete, c.kind.path()+"/"+name, plainJSON, fmt.Appendf(nil, `{"preconditions":{"uid":%q}}`, uid))
	if code == http.StatusOK {
		c.count("deletes by users")
	}
	return code == http.StatusOK
}
