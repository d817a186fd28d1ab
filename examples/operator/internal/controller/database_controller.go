// Package controller reconciles Databases.
package controller

import (
	"context"
	"crypto/rand"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/events"
	"k8s.io/client-go/tools/record"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	examplev1 "github.com/vestibule/vestibule/examples/operator/api/v1"
	"github.com/vestibule/vestibule/examples/operator/internal/service"
)

// DatabaseReconciler keeps a Database's volume at its size, and its password in a Secret.
type DatabaseReconciler struct {
	client.Client
	Scheme  *runtime.Scheme
	Service *service.Service
	// Recorder writes to events.k8s.io and CoreRecorder to the core group. An operator needs only one.
	Recorder     events.EventRecorder
	CoreRecorder record.EventRecorder
}

// SetupWithManager registers the controller.
func (r *DatabaseReconciler) SetupWithManager(mgr ctrl.Manager) error {
	return ctrl.NewControllerManagedBy(mgr).For(&examplev1.Database{}).Owns(&corev1.Secret{}).Named("database").Complete(r)
}

// Reconcile leaves a deleted Database's Secret to the garbage collector.
func (r *DatabaseReconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	db := &examplev1.Database{}
	if err := r.Get(ctx, req.NamespacedName, db); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	if !db.DeletionTimestamp.IsZero() {
		return ctrl.Result{}, r.finalize(ctx, db)
	}
	if controllerutil.AddFinalizer(db, examplev1.Finalizer) {
		if err := r.Update(ctx, db); err != nil {
			return ctrl.Result{}, err
		}
	}
	if err := r.reconcileSecret(ctx, db); err != nil {
		return ctrl.Result{}, err
	}
	size, err := r.Service.Grow(ctx, db.UID, db.Spec.SizeMiB)
	if err != nil {
		return ctrl.Result{}, err
	}
	return ctrl.Result{}, r.report(ctx, db, size)
}

func (r *DatabaseReconciler) finalize(ctx context.Context, db *examplev1.Database) error {
	if !controllerutil.RemoveFinalizer(db, examplev1.Finalizer) {
		return nil
	}
	if err := r.Service.Remove(ctx, db.UID); err != nil {
		return err
	}
	return client.IgnoreNotFound(r.Update(ctx, db))
}

func (r *DatabaseReconciler) reconcileSecret(ctx context.Context, db *examplev1.Database) error {
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: db.Namespace, Name: db.Name}}
	result, err := controllerutil.CreateOrUpdate(ctx, r.Client, secret, func() error {
		if secret.ResourceVersion != "" && !metav1.IsControlledBy(secret, db) {
			return fmt.Errorf("the Secret %s is not this Database's; delete it, or give the Database another name", secret.Name)
		}
		if len(secret.Data["password"]) == 0 {
			secret.StringData = map[string]string{"password": rand.Text()}
		}
		return ctrl.SetControllerReference(db, secret, r.Scheme)
	})
	if err == nil && result != controllerutil.OperationResultNone {
		r.CoreRecorder.Eventf(db, corev1.EventTypeNormal, "PasswordIssued", "The Secret %s has a new password", secret.Name)
	}
	return err
}

func (r *DatabaseReconciler) report(ctx context.Context, db *examplev1.Database, sizeMiB int64) error {
	resized := db.Status.SizeMiB != sizeMiB
	db.Status.SizeMiB = sizeMiB
	ready := metav1.Condition{Type: examplev1.ConditionReady, Status: metav1.ConditionTrue, Reason: "Reconciled", ObservedGeneration: db.Generation}
	if !meta.SetStatusCondition(&db.Status.Conditions, ready) && !resized {
		return nil
	}
	if err := r.Status().Update(ctx, db); err != nil {
		return err
	}
	if resized {
		r.Recorder.Eventf(db, nil, corev1.EventTypeNormal, "Resized", "Resize", "The volume has %d MiB", sizeMiB)
	}
	return nil
}
