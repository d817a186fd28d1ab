package configuration

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"k8s.io/apiserver/pkg/util/filesystem"
	"k8s.io/klog/v2"
)

const (
	maxFileBytes = 3 << 20 // what an API server accepts in one request
	// pollInterval catches the changes that raise no event, such as those behind a link or on a network file system.
	pollInterval = 3 * time.Second
	// settleTime is how long files must stay as they are before they count: a save is often several writes.
	settleTime = 200 * time.Millisecond
)

var extensions = []string{".yaml", ".yml", ".json"}

// fileSource follows a file or a folder.
type fileSource struct {
	path    string
	good    []file // what is in force
	seen    []file // what was parsed last, good or bad
	failure string // the last fault reported, so that a poll does not repeat it
}

func newFileSource(path string) (*fileSource, []*entry, error) {
	files, err := readFiles(path)
	if err != nil {
		return nil, nil, err
	}
	entries, err := parseFiles(files)
	if err != nil {
		return nil, nil, err
	}
	recordLoad(sourceFiles, nil)
	return &fileSource{path: filepath.Clean(path), good: files, seen: files}, entries, nil
}

func (s *fileSource) run(ctx context.Context, publish func([]*entry)) {
	logger := klog.FromContext(ctx).WithValues("path", s.path)
	logger.Info("Loaded the initializer configuration", "files", pathsOf(s.good))
	filesystem.WatchUntil(ctx, pollInterval, s.path, func() {
		files, err := s.readSettled(ctx)
		if ctx.Err() != nil || err == nil && s.seen != nil && slices.Equal(files, s.seen) {
			return
		}
		s.seen = files
		var entries []*entry
		if err == nil {
			entries, err = s.parse(files)
		}
		switch {
		case err == nil:
			s.good, s.failure = files, ""
			publish(entries)
			recordLoad(sourceFiles, nil)
			logger.Info("Reloaded the initializer configuration", "files", pathsOf(files))
		case err.Error() != s.failure:
			s.failure = err.Error()
			recordLoad(sourceFiles, err)
			logger.Error(err, "Cannot reload the initializer configuration; the last good one stays in force")
		}
	}, func(err error) {
		logger.V(2).Info("Cannot watch the initializer configuration; polling it", "err", err)
	})
}

// readSettled reads until two reads in a row agree.
func (s *fileSource) readSettled(ctx context.Context) ([]file, error) {
	previous, previousErr := s.seen, error(nil)
	for {
		files, err := readFiles(s.path)
		if slices.Equal(files, previous) && (err == nil) == (previousErr == nil) {
			return files, err
		}
		previous, previousErr = files, err
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(settleTime):
		}
	}
}

func (s *fileSource) parse(files []file) ([]*entry, error) {
	for _, f := range files {
		// "generate > file" and a full disk both leave a file empty, and must not open the gate.
		if f.content == "" && slices.ContainsFunc(s.good, func(old file) bool { return old.path == f.path && old.content != "" }) {
			return nil, fmt.Errorf("%s has become empty; to configure nothing, leave a comment in it", f.path)
		}
	}
	return parseFiles(files)
}

// readFiles reads path, or the configuration files directly in it. The result is nil only with an error.
func readFiles(path string) ([]file, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.IsDir() {
		f, err := readFile(filepath.Clean(path))
		if err != nil {
			return nil, err
		}
		return []file{f}, nil
	}
	children, err := os.ReadDir(path)
	if err != nil {
		return nil, err
	}
	files := []file{}
	for _, child := range children {
		// Hidden names are editors' lock files and the inner workings of a mounted ConfigMap.
		name := child.Name()
		if child.IsDir() || strings.HasPrefix(name, ".") || !slices.Contains(extensions, strings.ToLower(filepath.Ext(name))) {
			continue
		}
		f, err := readFile(filepath.Join(path, name))
		if err != nil {
			return nil, err
		}
		files = append(files, f)
	}
	return files, nil
}

func readFile(path string) (file, error) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return file{}, err
	case !info.Mode().IsRegular():
		return file{}, fmt.Errorf("%s is not a regular file, so it could not be reloaded", path)
	case info.Size() > maxFileBytes:
		return file{}, fmt.Errorf("%s is larger than %d MiB; split it over the files of a folder", path, maxFileBytes>>20)
	}
	content, err := os.ReadFile(path)
	return file{path: path, content: string(content)}, err
}

func pathsOf(files []file) []string {
	paths := make([]string, len(files))
	for i, f := range files {
		paths[i] = f.path
	}
	return paths
}
