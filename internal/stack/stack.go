// Package stack spares short-lived goroutines the cost of growing their stacks.
package stack

// Reserve grows the goroutine's stack to 32 KiB. The runtime doubles a stack that is full, and adjusts every frame in it. A goroutine
// that serves a write would do that three times, with ever more frames, so it calls this while it has few.
//
//go:noinline
func Reserve() {
	var frame [20 << 10]byte
	keep(frame[:])
}

//go:noinline
func keep([]byte) {}
