package engine

import "sync/atomic"

// mailbox holds the latest progress message, so that a function never waits for the server.
type mailbox struct {
	message atomic.Pointer[string]
	filled  chan struct{}
}

func newMailbox() *mailbox { return &mailbox{filled: make(chan struct{}, 1)} }

func (m *mailbox) write(message string) {
	m.message.Store(&message)
	select {
	case m.filled <- struct{}{}:
	default:
	}
}

// read may be called once filled has delivered.
func (m *mailbox) read() string { return *m.message.Load() }
