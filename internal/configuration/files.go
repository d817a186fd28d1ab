package configuration

import (
	"context"
	"fmt"
	"io/fs"
	"maps"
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
	good    []file   // what last loaded whole
	entries []*entry // of good
	seen    []file   // what was parsed last, good or bad
	failure string   // the last fault reported, so that a poll does not repeat it
	history history
}

func newFileSource(path string) (*fileSource, []*entry, error) {
	s := &fileSource{path: filepath.Clean(path), history: history{}}
	files, err := s.read()
	if err != nil {
		return nil, nil, err
	}
	if s.entries, err = parseFiles(files); err != nil {
		return nil, nil, err
	}
	s.good, s.seen = files, files
	recordLoad(sourceFiles, nil)
	return s, s.entries, nil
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
			entries, err = parseFiles(files)
		}
		if err == nil {
			if err = checkWhole(s.good, files, s.entries, entries); err != nil {
				publish(withAdditions(s.entries, entries))
			}
		}
		switch {
		case err == nil:
			s.good, s.entries, s.failure = files, entries, ""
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
		files, err := s.read()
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

// read reads the file, or the configuration files directly in the folder. The result is nil only with an error.
func (s *fileSource) read() ([]file, error) {
	paths, err := filesAt(s.path)
	if err != nil {
		return nil, err
	}
	files := make([]file, len(paths))
	for i, path := range paths {
		content, info, err := readFile(path)
		if err != nil {
			return nil, err
		}
		files[i] = s.history.note(path, content, info)
	}
	maps.DeleteFunc(s.history, func(path string, _ sighting) bool { return !slices.Contains(paths, path) })
	return files, nil
}

func filesAt(path string) ([]string, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.IsDir() {
		return []string{path}, nil
	}
	children, err := os.ReadDir(path)
	if err != nil {
		return nil, err
	}
	var paths, others []string
	for _, child := range children {
		switch name := child.Name(); {
		case strings.HasPrefix(name, "."): // editors' lock files, and the inner workings of a mounted ConfigMap
		case child.IsDir() || !slices.Contains(extensions, strings.ToLower(filepath.Ext(name))):
			others = append(others, name)
		default:
			paths = append(paths, filepath.Join(path, name))
		}
	}
	if len(paths) == 0 {
		return nil, fmt.Errorf(`%s has no .yaml, .yml or .json file among %q; to configure nothing, add one whose %s has "initializers: []"`, path, others, kind)
	}
	return paths, nil
}

func readFile(path string) (string, fs.FileInfo, error) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return "", nil, err
	case !info.Mode().IsRegular():
		return "", nil, fmt.Errorf("%s is not a regular file, so it could not be reloaded", path)
	case info.Size() > maxFileBytes:
		return "", nil, fmt.Errorf("%s is larger than %d MiB; split it over the files of a folder", path, maxFileBytes>>20)
	}
	content, err := os.ReadFile(path)
	return string(content), info, err
}

func pathsOf(files []file) []string {
	paths := make([]string, len(files))
	for i, f := range files {
		paths[i] = f.path
	}
	return paths
}
