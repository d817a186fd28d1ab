package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// clockTick is the unit of CPU time in /proc.
const clockTick = 10 * time.Millisecond

// scratchDir returns a new temporary folder. It refuses one in memory, where a sync costs nothing.
func scratchDir() (string, error) {
	mounts, err := os.ReadFile("/proc/mounts")
	if err != nil {
		return "", fmt.Errorf("the load driver needs Linux: %w", err)
	}
	parent, err := filepath.EvalSymlinks(os.TempDir())
	if err != nil {
		return "", err
	}
	var mount, kind string
	for line := range strings.Lines(string(mounts)) {
		if f := strings.Fields(line); len(f[1]) >= len(mount) && strings.HasPrefix(parent+"/", strings.TrimSuffix(f[1], "/")+"/") {
			mount, kind = f[1], f[2]
		}
	}
	if kind == "tmpfs" {
		return "", fmt.Errorf("%s is in memory, so etcd would not sync to a disk; set TMPDIR", parent)
	}
	return os.MkdirTemp(parent, "load-")
}

// cpu returns the user and system time that the API server and its etcd have used.
func (s *server) cpu() time.Duration {
	var ticks int64
	for _, p := range s.processes {
		stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", p.PID()))
		if err == nil {
			var user, system int64
			fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
			_, err = fmt.Sscan(fields[11]+" "+fields[12], &user, &system)
			ticks += user + system
		}
		s.errors.add(err)
	}
	return time.Duration(ticks) * clockTick
}

// resident returns the bytes of memory that the API server and its etcd occupy.
func (s *server) resident() (total float64) {
	for _, p := range s.processes {
		var size, pages int
		statm, err := os.ReadFile(fmt.Sprintf("/proc/%d/statm", p.PID()))
		if err == nil {
			_, err = fmt.Sscan(string(statm), &size, &pages)
		}
		s.errors.add(err)
		total += float64(pages * os.Getpagesize())
	}
	return total
}

var liveMemory = regexp.MustCompile(`(?m)^# (?:HeapAlloc|Stack) = (\d+)`)

// memory returns the bytes of live heap and of goroutine stacks.
func (s *server) memory(ctx context.Context) (float64, error) {
	var profile []byte
	for range 2 { // It takes two collections to empty a sync.Pool.
		var err error
		if profile, err = s.get(ctx, "/debug/pprof/heap?gc=1&debug=1"); err != nil {
			return 0, err
		}
	}
	found := liveMemory.FindAllSubmatch(profile, -1)
	if len(found) != 2 {
		return 0, errors.New("the heap profile has no totals")
	}
	heap, heapErr := strconv.ParseFloat(string(found[0][1]), 64)
	stacks, stacksErr := strconv.ParseFloat(string(found[1][1]), 64)
	return heap + stacks, errors.Join(heapErr, stacksErr)
}

// saveProfile writes one of the server's profiles to the folder of -profiles, if that is set.
func (b *bench) saveProfile(ctx context.Context, s *server, profile, name string) error {
	if b.profiles == "" {
		return nil
	}
	data, err := cmp.Or(s.direct, s.client).get(ctx, "/debug/pprof/"+profile)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(b.profiles, 0o755); err != nil {
		return err
	}
	name = strings.Trim(regexp.MustCompile(`\W+`).ReplaceAllString(strings.ToLower(name), "-"), "-")
	return os.WriteFile(filepath.Join(b.profiles, name+".pprof"), data, 0o644)
}
