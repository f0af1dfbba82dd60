package kube

import (
	"context"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const pageSize = 500

// Each visits the items of a kind of list a page at a time, because a cluster
// can have many thousands. T points to the type of those items.
func Each[T client.Object](ctx context.Context, c client.Reader, kind client.ObjectList, visit func(T), opts ...client.ListOption) error {
	options := (&client.ListOptions{Limit: pageSize}).ApplyOptions(opts)
	for {
		page := kind.DeepCopyObject().(client.ObjectList)
		if err := c.List(ctx, page, options); err != nil {
			return err
		}
		err := meta.EachListItem(page, func(item runtime.Object) error {
			visit(item.(T))
			return nil
		})
		if options.Continue = page.GetContinue(); err != nil || options.Continue == "" {
			return err
		}
	}
}
