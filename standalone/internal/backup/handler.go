package backup

import (
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/endpoints/handlers/responsewriters"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/storage/value"
	"k8s.io/klog/v2"

	"github.com/vestibule/vestibule/internal/server/embeddedetcd"
	"github.com/vestibule/vestibule/standalone/internal/datadir"
)

// Path is where a server offers its backup.
const Path = "/backup"

// stallLimit is how long a client may read nothing. Compaction waits for it.
const stallLimit = 5 * time.Minute

// Handler sends a backup to whoever reaches it, so it belongs behind authorization.
type Handler struct {
	// Etcd is nil if the server has no embedded one.
	Etcd        *embeddedetcd.Server
	Credentials *datadir.Credentials
	// Encryption is nil if the server encrypts nothing.
	Encryption value.ResourceTransformers
	Serializer runtime.NegotiatedSerializer
	// Stopping is closed when the server shuts down. That ends the backups, which would hold it up.
	Stopping <-chan struct{}
}

func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	ctx := r.Context()
	head, err := h.begin(r)
	if err != nil {
		responsewriters.ErrorNegotiated(err, h.Serializer, metav1.Unversioned, w, r)
		return
	}
	snapshot := h.Etcd.Snapshot()
	defer snapshot.Close()
	head.Revision = snapshot.Revision
	caller, _ := request.UserFrom(ctx)
	logger := klog.FromContext(ctx).WithValues("user", caller.GetName(), "revision", snapshot.Revision)

	w.Header().Set("Content-Type", "application/octet-stream")
	out := newDownload(w, h.Stopping)
	defer out.close()
	if err := write(out, head, snapshot.Entries(ctx)); err != nil {
		logger.Error(err, "A backup was not sent to its end")
		panic(http.ErrAbortHandler) // The status has been sent, and a response that just ended would pass for a whole one.
	}
	logger.Info("Sent a backup", "withCredentials", head.Credentials != nil)
}

// begin does all that can still be answered with a status.
func (h *Handler) begin(r *http.Request) (header, error) {
	refusal := func(code int32, reason metav1.StatusReason, message string) error {
		return &apierrors.StatusError{ErrStatus: metav1.Status{Status: metav1.StatusFailure, Code: code, Reason: reason, Message: message}}
	}
	switch {
	case r.Method != http.MethodGet:
		return header{}, refusal(http.StatusMethodNotAllowed, metav1.StatusReasonMethodNotAllowed,
			Path+" takes only GET; to restore a backup, start a server with --restore-from")
	case h.Etcd == nil:
		return header{}, refusal(http.StatusNotImplemented, "NotImplemented",
			`this server keeps its data in --etcd-servers; back that up with "etcdctl snapshot save"`)
	}
	sealed, err := seal(r.Context(), h.Credentials, h.Encryption)
	if err != nil {
		return header{}, apierrors.NewInternalError(fmt.Errorf("encrypting the server's credentials for the backup: %w", err))
	}
	return header{Taken: time.Now().UTC(), Credentials: sealed}, nil
}

// download is a response that may take any time, but whose writes fail if the client stalls or the server stops.
type download struct {
	http.ResponseWriter
	stopping <-chan struct{}
	done     chan struct{}
	watcher  sync.WaitGroup
}

func newDownload(w http.ResponseWriter, stopping <-chan struct{}) *download {
	d := &download{ResponseWriter: w, stopping: stopping, done: make(chan struct{})}
	d.watcher.Go(func() {
		select {
		case <-stopping:
			_ = d.allow(0) // The next write reports an error.
		case <-d.done:
		}
	})
	return d
}

func (d *download) Write(content []byte) (int, error) {
	if err := d.allow(stallLimit); err != nil {
		return 0, err
	}
	select {
	case <-d.stopping: // This comes second, in case the line above has undone the watcher's deadline.
		return 0, errors.New("the server is stopping")
	default:
		return d.ResponseWriter.Write(content)
	}
}

func (d *download) allow(limit time.Duration) error {
	return http.NewResponseController(d.ResponseWriter).SetWriteDeadline(time.Now().Add(limit))
}

// close must come before the handler returns, after which nothing may touch the response.
func (d *download) close() {
	close(d.done)
	d.watcher.Wait()
}
