package tracker

import (
	"container/list"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// Places shares out the right to have a create held. One user may have them all while nobody else wants one.
type Places struct {
	limit int

	mu       sync.Mutex
	taken    int
	byUser   map[string]*list.List
	draining bool
}

// A Place is one held create's.
type Place struct {
	places  *Places
	user    string
	element *list.Element
	lost    chan struct{}
}

// NewPlaces returns limit places.
func NewPlaces(limit int) *Places { return &Places{limit: limit, byUser: map[string]*list.List{}} }

// Take returns a place for the user. If none is free, it is the newest of whoever has most, provided that they keep at least as many.
func (p *Places) Take(user string) (*Place, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.draining {
		return nil, apierrors.NewTooManyRequests("this server is shutting down and cannot wait for initializers; nothing was stored, so try again", 1)
	}
	own := p.byUser[user]
	if own == nil {
		own = list.New()
	}
	if p.taken >= p.limit {
		most := own
		for _, others := range p.byUser {
			if others.Len() > most.Len() {
				most = others
			}
		}
		if most.Len() < own.Len()+2 {
			return nil, apierrors.NewTooManyRequests("too many creates are waiting for initializers (--max-held-creates); nothing was stored, so try again", 1)
		}
		loser := most.Back().Value.(*Place)
		close(loser.lost)
		loser.free()
	}
	place := &Place{places: p, user: user, lost: make(chan struct{})}
	place.element, p.byUser[user] = own.PushBack(place), own
	p.taken++
	return place, nil
}

// Drain refuses all further places.
func (p *Places) Drain() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.draining = true
}

// Taken returns how many places are taken.
func (p *Places) Taken() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.taken
}

// Lost is closed when the place has gone to another user.
func (p *Place) Lost() <-chan struct{} { return p.lost }

// Release frees the place, unless it is nil, lost or free already.
func (p *Place) Release() {
	if p == nil {
		return
	}
	p.places.mu.Lock()
	defer p.places.mu.Unlock()
	p.free()
}

func (p *Place) free() {
	if p.element == nil {
		return
	}
	own := p.places.byUser[p.user]
	if own.Remove(p.element); own.Len() == 0 {
		delete(p.places.byUser, p.user)
	}
	p.element = nil
	p.places.taken--
}
