// Package service stands for a database service. A database is a sparse file, and every call is slow.
package service

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// Service keeps its volumes in Dir, and takes Delay over each call.
type Service struct {
	Dir   string
	Delay time.Duration
}

// Offer is what the service can supply.
type Offer struct {
	NewestVersion string
	MaxSizeMiB    int64
}

// Offer asks what the service can supply.
func (s *Service) Offer(ctx context.Context) (Offer, error) {
	return Offer{NewestVersion: "17", MaxSizeMiB: 1024}, s.wait(ctx)
}

// Provision makes an empty volume, unless it exists.
func (s *Service) Provision(ctx context.Context, id types.UID) error {
	if err := s.wait(ctx); err != nil {
		return err
	}
	if err := os.MkdirAll(s.Dir, 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(s.path(id), os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	return file.Close()
}

// Grow gives a volume at least the size, and returns the size that it then has.
func (s *Service) Grow(ctx context.Context, id types.UID, sizeMiB int64) (int64, error) {
	info, err := os.Stat(s.path(id))
	if err != nil {
		return 0, err
	}
	if has := info.Size() >> 20; has >= sizeMiB {
		return has, nil
	}
	if err := s.wait(ctx); err != nil {
		return 0, err
	}
	return sizeMiB, os.Truncate(s.path(id), sizeMiB<<20)
}

// Remove deletes a volume, if it exists.
func (s *Service) Remove(ctx context.Context, id types.UID) error {
	if err := s.wait(ctx); err != nil {
		return err
	}
	if err := os.Remove(s.path(id)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (s *Service) path(id types.UID) string { return filepath.Join(s.Dir, string(id)) }

func (s *Service) wait(ctx context.Context) error {
	select {
	case <-time.After(s.Delay):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
