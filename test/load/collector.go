package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

// collector compares the cost of keeping, and then of collecting, 100,000 dependents with that of 10,000.
func (b *bench) collector(ctx context.Context) error {
	const work = "100,000 dependents, against 10,000: "
	memory := &result{work: work + "memory", unit: " MB"}
	collection := &result{work: work + "time to collect all", unit: " s"}
	for i, n := range []int{10000, 100000} {
		side := 1 - i
		if err := b.with(ctx, func(ctx context.Context, sides []*server) error {
			s := sides[0]
			var owner configMap
			reply, err := s.post(ctx, "", http.StatusCreated)
			if err != nil {
				return err
			}
			if err := json.Unmarshal(reply, &owner); err != nil {
				return err
			}
			grown, err := s.growth(ctx, func() error {
				return s.times(ctx, n, func() error { return s.createDependent(ctx, &owner) })
			})
			if err != nil {
				return err
			}
			memory.samples[side] = series{grown / 1e6}
			began := time.Now()
			if _, err := s.do(ctx, http.MethodDelete, configMaps+"/"+owner.Metadata.Name+"?propagationPolicy=Foreground", nil, http.StatusOK); err != nil {
				return err
			}
			err = wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, 15*time.Minute, true, func(ctx context.Context) (bool, error) {
				left, err := s.list(ctx, "?fieldSelector=metadata.name="+owner.Metadata.Name)
				return len(left) == 0, err
			})
			if err != nil {
				return err
			}
			collection.samples[side] = series{time.Since(began).Seconds()}
			return s.checkStored(ctx, 0)
		}, vestibule("shipped", 0, nil)); err != nil {
			return err
		}
	}
	b.results = append(b.results, memory, collection)
	return nil
}

func (c *client) createDependent(ctx context.Context, owner *configMap) error {
	body := fmt.Appendf(nil, `{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"load-%07d","ownerReferences":[
{"apiVersion":"v1","kind":"ConfigMap","name":%q,"uid":%q,"blockOwnerDeletion":true}]}}`, c.names.Add(1), owner.Metadata.Name, owner.Metadata.UID)
	_, err := c.do(ctx, http.MethodPost, configMaps, body, http.StatusCreated)
	return err
}
