package tracker

import "time"

// retryWindow is how long after a reveal a create whose wait had ended is still known, since its retry may be on its way to any replica.
const retryWindow = 10 * time.Second

// Retries reports whether a create with the digest is the retry of the one that made the object.
func (t *Tracker) Retries(ref Ref, digest string) bool {
	r := t.resource(ref.Resource)
	r.mu.Lock()
	defer r.mu.Unlock()
	if noted, ok := t.retries.Get(ref.UID); ok {
		return noted == digest
	}
	e := r.entries[ref.UID]
	return e != nil && e.request == digest && !t.Clock.Now().Before(e.retryAt)
}

// ExpectRetry notes the digest of a create whose wait has ended. It is empty once the creator has been told of the reveal.
func (t *Tracker) ExpectRetry(ref Ref, digest string) { t.retries.Set(ref.UID, digest, retryWindow) }

// revealed keeps what the marks said of the create, as they go.
func (t *Tracker) revealed(ref Ref, e *entry) {
	if noted, _ := t.retries.Get(ref.UID); noted != "" && e.request != "" && !t.Clock.Now().Before(e.retryAt) {
		t.ExpectRetry(ref, e.request)
	}
}
