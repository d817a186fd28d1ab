package standalone_test

import (
	"testing"

	"github.com/vestibule/vestibule/internal/sample"
	"github.com/vestibule/vestibule/standalone"
	"github.com/vestibule/vestibule/vestibuletest"
)

// BenchmarkStart measures the time until a server is ready, on an empty data directory and on one that has been used.
func BenchmarkStart(b *testing.B) {
	start := func(b *testing.B, dir string) *vestibuletest.Server {
		return vestibuletest.Start(b, vestibuletest.Config{DataDir: dir, APIs: []standalone.API{sample.API()}})
	}
	stop := func(b *testing.B, s *vestibuletest.Server) {
		b.StopTimer()
		defer b.StartTimer()
		if err := s.Stop(); err != nil {
			b.Fatal(err)
		}
	}
	b.Run("first", func(b *testing.B) {
		for b.Loop() {
			stop(b, start(b, b.TempDir()))
		}
	})
	b.Run("again", func(b *testing.B) {
		dir := b.TempDir()
		stop(b, start(b, dir))
		for b.Loop() {
			stop(b, start(b, dir))
		}
	})
}
