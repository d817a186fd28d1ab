package main

import (
	"context"
	"errors"
	"time"

	"github.com/vestibule/vestibule/initialization/runner"
)

func provision(ctx context.Context, req *runner.Request, db *database) error {
	if db.Spec.Engine != "postgres" {
		return runner.Reject(errors.New("only postgres is on offer"))
	}
	req.Progress("allocating the disk")
	select {
	case <-time.After(time.Duration(db.Spec.Gigabytes) * time.Second): // Slow work goes here.
	case <-ctx.Done():
		return ctx.Err()
	}
	db.Spec.Host = req.Name + ".db.example.com"
	return nil
}
