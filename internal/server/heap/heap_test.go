package heap

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"testing"

	"github.com/vestibule/vestibule/internal/testkit"
)

func TestKeepHeadroom(t *testing.T) {
	setting := func() uint64 {
		sample := []metrics.Sample{{Name: "/gc/gogc:percent"}}
		metrics.Read(sample)
		return sample[0].Value.Uint64()
	}
	t.Setenv("GOGC", "50")
	debug.SetGCPercent(50)
	KeepHeadroom()
	testkit.Equal(t, "the percentage with GOGC", 50, setting())

	t.Setenv("GOGC", "")
	KeepHeadroom()
	testkit.Equal(t, "the percentage for a small heap", maxPercent, setting())

	large := make([]byte, 2*headroom)
	testkit.Until(t, "a large heap has the default", func() bool {
		runtime.GC()
		return setting() == 100
	})
	runtime.KeepAlive(large)
}
