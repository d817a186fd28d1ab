package storage

import (
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
)

const (
	// etcdLimit is the largest write that etcd takes by default.
	etcdLimit = 1536 << 10
	// roomForResult is kept free in a pending object, so that the write that fails it always fits.
	roomForResult = 128 << 10
	// roomAtCreate leaves as much again for progress, finished steps and finalizers, whatever size a creator picks.
	roomAtCreate = 2 * roomForResult
)

func (f *filtered) checkRoom(object runtime.Object, room int) error {
	data, err := runtime.Encode(f.backend.Codec, object)
	if err == nil && len(data) > etcdLimit-room {
		return apierrors.NewRequestEntityTooLargeError(fmt.Sprintf(
			"the object takes %d bytes, and one that waits for initializers may take %d, which leaves room for their results", len(data), etcdLimit-room))
	}
	return err
}

// checkGrowth refuses a write that uses up the room for a result. An object that was stored without that room may go on.
func (f *filtered) checkGrowth(object, old runtime.Object) error {
	err := f.checkRoom(object, roomForResult)
	if apierrors.IsRequestEntityTooLargeError(err) && f.checkRoom(old, roomForResult) != nil {
		return nil
	}
	return err
}
