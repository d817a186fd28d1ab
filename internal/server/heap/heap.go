// Package heap sets how often Go's garbage collector runs in a program that is only a server.
package heap

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

const (
	// headroom is how much a small heap may grow between collections. A larger one may double, as by default.
	headroom = 256 << 20
	// maxPercent bounds the runtime's least heap size, which it scales by the percentage too.
	maxPercent = 1600
)

// KeepHeadroom spares a busy server with little data most of its collections. It does nothing
// if GOGC is set, and the runtime keeps to GOMEMLIMIT either way. It affects the whole process.
func KeepHeadroom() {
	if os.Getenv("GOGC") == "" {
		adjust(struct{}{})
	}
}

// adjust runs after each collection, as the clean-up of an object that nothing refers to.
func adjust(struct{}) {
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/stack:bytes"}, {Name: "/gc/scan/globals:bytes"}}
	metrics.Read(samples)
	var scanned uint64
	for _, sample := range samples {
		scanned += sample.Value.Uint64()
	}
	debug.SetGCPercent(percent(scanned))
	runtime.AddCleanup(new(*byte), adjust, struct{}{})
}

func percent(scanned uint64) int {
	return int(min(max(100*headroom/max(scanned, 1), 100), maxPercent))
}
