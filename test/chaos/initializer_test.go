package chaos

import (
	"context"
	"math/rand/v2"
	"net/http"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// How an initializer treats one step of one object.
const (
	answers = "answers"
	rejects = "rejects"
	stalls  = "stalls"
	// repeats sends the answer to both servers at once, and again when the name may be another object's.
	repeats = "answers twice"
	// dawdles answers in the last moments, or just too late.
	dawdles = "races the deadline"
	// crashes reports progress and dies, with all its other work. It answers when it is back.
	crashes = "crashes"
)

func pickConduct(r *rand.Rand) string {
	switch n := r.IntN(100); {
	case n < 1:
		return crashes
	case n < 5:
		return stalls
	case n < 12:
		return dawdles
	case n < 20:
		return rejects
	case n < 32:
		return repeats
	}
	return answers
}

// An initializer takes all the steps of one kind, through one server. Its writes have no resourceVersion, so only the token guards them.
type initializer struct {
	*world
	server *server
	kind   *kind
	// claims has the turns that this initializer, or its twin at the other server, has taken.
	claims *sync.Map
}

func (i *initializer) run(ctx context.Context, r *rand.Rand) {
	for pause(ctx, 50*time.Millisecond) {
		i.live(ctx, r)
	}
}

// live works until the initializer crashes or its watch breaks.
func (i *initializer) live(ctx context.Context, r *rand.Rand) {
	var turns sync.WaitGroup
	defer turns.Wait()
	ctx, crash := context.WithCancel(ctx)
	defer crash()
	for e := range i.server.events(ctx, i.kind.path()+"?watch=true&resourceVersion=0&labelSelector="+pendingLabel) {
		if e.Type != "ADDED" && e.Type != "MODIFIED" {
			continue
		}
		m := &e.Object.Metadata
		claim := m.UID + m.Labels[pendingLabel]
		if _, taken := i.claims.LoadOrStore(claim, true); !taken {
			jitter := upTo(r, 60*time.Millisecond)
			turns.Go(func() {
				if i.take(ctx, m, jitter, crash); ctx.Err() != nil {
					i.claims.Delete(claim)
				}
			})
		}
	}
}

func (i *initializer) take(ctx context.Context, m *meta, jitter time.Duration, crash func()) {
	position, s := i.kind.position(m), m.state()
	if position < 0 || len(s.Pending) == 0 {
		return // The history has it too, and is judged.
	}
	step := i.kind.steps[position]
	write := func(to *server, answer state) {
		answer.Token = s.Token
		annotations := map[string]string{stateAnnotation: string(encode(answer))}
		if answer.Pending != nil {
			annotations[step.signatureKey()] = m.UID
		}
		code, _ := to.call(ctx, http.MethodPatch, i.kind.path()+"/"+m.Name, mergePatch, encode(document{Metadata: meta{Annotations: annotations}}))
		if code == http.StatusConflict {
			i.count("answers refused as stale or late")
		}
	}
	done := state{Pending: s.Pending[1:]}

	conduct := m.Annotations[step.conductKey()]
	if conduct == crashes && s.Message != "" {
		conduct = answers
	}
	i.count("turns in which the initializer " + conduct)
	switch conduct {
	case answers:
		write(i.server, done)
	case rejects:
		write(i.server, state{Result: &metav1.Status{Message: "the creator asked for this"}})
	case dawdles:
		if pause(ctx, time.Until(s.Deadline)-jitter+5*time.Millisecond) {
			write(i.server, done)
		}
	case repeats:
		var twin sync.WaitGroup
		twin.Go(func() { write(i.server.peer, done) })
		write(i.server, done)
		if pause(ctx, 5*jitter) {
			write(i.server, done)
		}
		twin.Wait()
	case crashes:
		write(i.server, state{Message: "about to crash"})
		crash()
	}
}
