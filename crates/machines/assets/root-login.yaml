# The keys in the meta-data are root's, and there is no other user.
disable_root: false
users: []
