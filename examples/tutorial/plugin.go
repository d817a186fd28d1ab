package main

import (
	"context"
	"errors"

	"github.com/vestibule/vestibule/admit"
)

type database struct {
	Spec struct {
		Engine    string `json:"engine,omitempty"`
		Gigabytes int    `json:"gigabytes,omitempty"`
		Host      string `json:"host,omitempty"`
	} `json:"spec"`
}

var databases = admit.Resource{Group: "example.com", Version: "v1", Names: []string{"databases"}}

func defaultSize(_ context.Context, _ *admit.Request, db, _ *database) error {
	if db.Spec.Gigabytes == 0 {
		db.Spec.Gigabytes = 10
	}
	return nil
}

func neverShrink(_ context.Context, _ *admit.Request, db, old *database) error {
	if old != nil && db.Spec.Gigabytes < old.Spec.Gigabytes {
		return errors.New("a database cannot shrink")
	}
	return nil
}
