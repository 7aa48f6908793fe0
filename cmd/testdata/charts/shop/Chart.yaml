apiVersion: v2
name: shop
version: 1.0.0
description: Has one of each kind of thing that public charts have, for the test of the guide "Gate a deploy in CI".
